import { type DynamicModule, Module } from '@nestjs/common';
import { EventEmitterModule } from '@nestjs/event-emitter';
import { ScheduleModule } from '@nestjs/schedule';
import { PrometheusModule } from '@willsoto/nestjs-prometheus';
import { LockModule, type LockStore } from 'nestjs-distributed-lock';
import { CheckoutService } from './checkout.service.js';
import { Database } from './database.js';
import { FlashSaleService } from './flash-sale.service.js';
import { OrderService } from './order.service.js';
import { PingController } from './ping.controller.js';
import { PriceEditController } from './price-edit.controller.js';
import { ReportJob } from './report.job.js';
import { ShopController } from './shop.controller.js';
import { HAS_TOKENS, StockRepository } from './stock.repository.js';
import { WalletService } from './wallet.service.js';

@Module({
  imports: [PrometheusModule.register(), ScheduleModule.forRoot(), EventEmitterModule.forRoot()],
  controllers: [ShopController, PingController],
  providers: [OrderService, FlashSaleService, CheckoutService, WalletService, StockRepository],
})
export class ShopModule {
  /** This shop runs on every store, so it asks what the store can do. Yours will know. */
  static on(store: LockStore, database: Database): DynamicModule {
    return {
      module: ShopModule,
      imports: [LockModule.forRoot({ store })],
      controllers: store.capabilities.tickets ? [PriceEditController] : [],
      providers: [
        { provide: Database, useValue: database },
        { provide: HAS_TOKENS, useValue: store.capabilities.fencing },
        ...(store.capabilities.holdAtLeast ? [ReportJob] : []),
      ],
    };
  }
}
