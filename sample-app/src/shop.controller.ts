import { ConflictException, Controller, Inject, Param, Post } from '@nestjs/common';
import { CheckoutService } from './checkout.service.js';
import { FlashSaleService } from './flash-sale.service.js';
import { OrderService } from './order.service.js';
import { WalletService } from './wallet.service.js';

/** Lock errors need no handling here: a busy lock answers 429, and a store that is down 503. */
@Controller()
export class ShopController {
  constructor(
    @Inject(OrderService) private readonly orders: OrderService,
    @Inject(FlashSaleService) private readonly sale: FlashSaleService,
    @Inject(CheckoutService) private readonly checkouts: CheckoutService,
    @Inject(WalletService) private readonly wallets: WalletService,
  ) {}

  @Post('orders/:sku')
  async order(@Param('sku') sku: string): Promise<{ orderNumber: number }> {
    const orderNumber = await this.orders.place(sku);
    if (!orderNumber) throw new ConflictException('Sold out');
    return { orderNumber };
  }

  @Post('unlocked-orders/:sku')
  async orderWithoutLock(@Param('sku') sku: string): Promise<void> {
    if (!(await this.orders.reserveWithoutLock(sku))) throw new ConflictException('Sold out');
  }

  @Post('checkouts/:sku')
  async checkout(@Param('sku') sku: string): Promise<void> {
    if (!(await this.checkouts.checkout(sku))) throw new ConflictException('Sold out');
  }

  @Post('wallets/:owner/payments')
  async pay(@Param('owner') owner: string): Promise<void> {
    await this.wallets.pay(owner);
  }

  @Post('sale/:sku/:buyerId')
  async buyInSale(@Param('sku') sku: string, @Param('buyerId') buyerId: string): Promise<void> {
    if (!(await this.sale.buy(sku, buyerId))) throw new ConflictException('Sold out');
  }
}
