import { ConflictException, Controller, Inject, Param, Post } from '@nestjs/common';
import { FlashSaleService } from './flash-sale.service.js';
import { OrderService } from './order.service.js';

/** Lock errors need no handling here: a busy lock answers 429, and a store that is down 503. */
@Controller()
export class ShopController {
  constructor(
    @Inject(OrderService) private readonly orders: OrderService,
    @Inject(FlashSaleService) private readonly sale: FlashSaleService,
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

  @Post('sale/:sku/:buyerId')
  async buyInSale(@Param('sku') sku: string, @Param('buyerId') buyerId: string): Promise<void> {
    if (!(await this.sale.buy(sku, buyerId))) throw new ConflictException('Sold out');
  }
}
